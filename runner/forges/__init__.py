"""The APIs of code hosts, behind one interface."""
