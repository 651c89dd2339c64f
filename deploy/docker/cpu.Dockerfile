# From the repository's root:
#   docker build -f deploy/docker/cpu.Dockerfile -t signqa:0.1.0-cpu .
ARG PYTHON=python:3.11.13-slim-bookworm

FROM ${PYTHON} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY export export
COPY featurestore featurestore
COPY serving serving
COPY signqa signqa
COPY training training
RUN python -m venv /opt/signqa \
    && /opt/signqa/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${PYTHON}
# Without the empty file, Ray asks cloud metadata addresses where it is running.
RUN useradd --uid 10001 --create-home signqa \
    && echo '{}' > /home/signqa/ray_bootstrap_config.yaml \
    && install --directory --owner signqa /data
COPY --from=build /opt/signqa /opt/signqa
ENV PATH=/opt/signqa/bin:$PATH \
    SIGNQA_STORE=/data/store \
    SIGNQA_BUNDLE_CACHE=/data/bundles \
    ORT_DISABLE_TELEMETRY=1 \
    RAY_USAGE_STATS_ENABLED=0
USER 10001
WORKDIR /home/signqa
EXPOSE 8000
# It refuses to start until SIGNQA_API_KEY is set.
CMD ["signqa", "serve", "--host", "0.0.0.0"]
