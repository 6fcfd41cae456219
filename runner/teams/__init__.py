"""Teams of outer runs: chart, health and supervision."""
