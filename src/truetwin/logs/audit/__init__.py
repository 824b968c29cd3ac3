"""Find what is wrong with a recording: all of it must be explained by one simple servo a joint."""
