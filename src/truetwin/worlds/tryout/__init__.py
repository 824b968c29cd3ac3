"""Any policies in a task's twin: how often each succeeds, where it fails, and which is best."""
