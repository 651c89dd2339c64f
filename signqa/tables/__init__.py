"""Files of questions in, and tables of answers out."""
