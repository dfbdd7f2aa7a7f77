//! Reads finished images: their kernels, resources and services.
