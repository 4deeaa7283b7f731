"""Words: their tokens, stems and spelling."""
