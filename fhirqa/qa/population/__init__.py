"""Questions about all the patients: the forms of one chart, mapped over many."""
