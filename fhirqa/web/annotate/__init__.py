"""The pages for annotating and listing questions."""
