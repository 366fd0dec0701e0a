"""What scores on PU rows say about a classifier, with limits that hold for small counts."""
