//! What each GPU is: target ids, limits and the hidden-argument layout.
