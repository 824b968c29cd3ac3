"""Find the picks and places in demonstrations."""
