"""From a source to cohorts. Patient rows exist only here and in the arrays that leave here."""
