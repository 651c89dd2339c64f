# The CPU image and CUDA's libraries. Build that image first, and then, from the repository's root:
#   docker build -f deploy/docker/cuda.Dockerfile -t signqa:0.1.0-cuda .
ARG CPU_IMAGE=signqa:0.1.0-cpu

FROM ${CPU_IMAGE}
USER 0
COPY deploy/docker/cuda-libraries.txt /opt/signqa/
RUN pip install --no-cache-dir --no-deps --requirement /opt/signqa/cuda-libraries.txt
# The driver comes from the host. Some clusters mount it in this folder.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    SIGNQA_DEVICE=cuda
USER 10001
