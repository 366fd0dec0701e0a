"""Reading a table of any library as one number a cell, and a sparse block for each text."""
