"""The parts of the model gateway: screening, prices, admission, the upstream and metering."""
