"""Answers from a chart's free text: a question becomes inquiries, notes become passages, and passages a ruling."""
