"""The review page: a single HTML file for checking and correcting a transcript."""
