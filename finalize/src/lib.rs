//! Turns a Program and a target into an image.
