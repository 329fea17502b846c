"""From dated facts to features as they were known at the exam."""
