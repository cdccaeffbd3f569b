// Marks a function that device code calls too, and that the C library keeps from being constexpr.
#pragma once

#ifdef __CUDACC__
#define OPDOCK_HOST_DEVICE __host__ __device__
#else
#define OPDOCK_HOST_DEVICE
#endif
