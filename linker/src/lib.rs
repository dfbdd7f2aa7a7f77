//! Links inputs into a Program.
