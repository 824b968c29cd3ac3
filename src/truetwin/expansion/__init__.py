"""From a few demonstrations to many episodes, each validated in the twin."""
