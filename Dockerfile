# Untested. See docs/server.md.
FROM python:3.14-slim

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[server]" \
    && useradd --create-home --uid 1000 earwitness \
    && install --directory --owner earwitness /models

USER earwitness
ENV EARWITNESS_CACHE=/models/converted HF_HOME=/models/downloaded
VOLUME /models
EXPOSE 8000

# The first start downloads and converts the model.
HEALTHCHECK --start-period=20m --timeout=30s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["earwitness", "serve", "--host", "0.0.0.0"]
