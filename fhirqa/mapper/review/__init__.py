"""Review sheets, and what is exported from them."""
