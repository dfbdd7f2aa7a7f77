__device__ float length(float x, float y) { return hypotf(x, y); }
