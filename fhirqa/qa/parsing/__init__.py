"""Words to a logical form."""
