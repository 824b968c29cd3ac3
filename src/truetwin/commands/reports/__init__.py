"""What the verbs' reports share: one offline HTML page, animations, words and tables."""
