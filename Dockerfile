# This image has not been built or run: the machines that Assay is tested on have no Docker.
# The embedded ClickHouse needs glibc, so Alpine will not do.
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/assay \
    && /opt/assay/bin/pip install --no-cache-dir --constraint constraints.txt '.[cluster]'

FROM python:3.11-slim
COPY --from=build /opt/assay /opt/assay
RUN useradd --uid 10001 --home-dir /data assay && install -d -o assay -m 700 /data
USER 10001
# The home folder is the volume, so the sentiment model is downloaded once.
ENV PATH=/opt/assay/bin:$PATH HOME=/data ASSAY_DATA=/data/assay ASSAY_HOST=0.0.0.0 PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=15s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["assay"]
CMD ["serve"]
