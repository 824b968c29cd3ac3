"""What an arm can be shown to do to an object. Each skill is one file, listed in `library`."""
