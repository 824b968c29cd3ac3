"""From a recording to a twin."""
