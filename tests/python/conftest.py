"""The environment of every test, which is set before PyTorch is imported."""

import os

os.environ |= {
    "RINGFENCE_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "RINGFENCE_TIMEOUT": "40",
    "RINGFENCE_MAX_BLOCKS": "4",  # the ranks may share a GPU, with several communicators each
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # asking mustn't start CUDA before a fork
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
}
