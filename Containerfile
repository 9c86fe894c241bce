FROM python:3.13-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY pyproject.toml README.md hatch_build.py compile_modules.py /source/
COPY kbroker /source/kbroker
RUN python -m venv /opt/kbroker && /opt/kbroker/bin/pip install --no-cache-dir "/source[codecs,keystores,oauth,registry,web]"
RUN /opt/kbroker/bin/kbroker --version | grep compiled

FROM python:3.13-slim
COPY --from=build /opt/kbroker /opt/kbroker
# The user id is that of Kafka's image, and the data folders are those of all three images, so that
# a compose file's mounts still fit.
RUN useradd --uid 1000 --create-home kbroker \
    && install -d -o kbroker /var/lib/kafka/data /bitnami/kafka /bitnami/kafka/data
USER 1000
ENV PATH=/opt/kbroker/bin:$PATH
ENV KBROKER_CONTAINER_ROOT=/
VOLUME /var/lib/kafka/data
EXPOSE 9092
HEALTHCHECK --interval=5s --timeout=10s --start-period=30s CMD ["kbroker", "ping", "--advertised"]
ENTRYPOINT ["kbroker"]
CMD ["serve"]
