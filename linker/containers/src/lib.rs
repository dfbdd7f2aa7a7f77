//! Archives, offload bundles and the device sections of host objects.
