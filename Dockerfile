FROM python:3.13-slim AS build
COPY pyproject.toml README.md LICENSE /src/
COPY protocol /src/protocol
COPY runtime /src/runtime
COPY agents /src/agents
# Any of pyproject.toml's optional dependencies, in brackets and joined by commas.
ARG EXTRAS=""
RUN python -m venv /opt/caseboard && /opt/caseboard/bin/pip install --no-cache-dir "/src${EXTRAS}"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home caseboard && install -d -o caseboard /data
COPY --from=build /opt/caseboard /opt/caseboard
ENV PATH=/opt/caseboard/bin:$PATH CASEBOARD_DATA=/data
USER 10001
WORKDIR /home/caseboard
EXPOSE 8470
# The image has no NATS server: give it CASEBOARD_NATS, and to serve, a token.
ENTRYPOINT ["caseboard"]
CMD ["serve", "--listen", "0.0.0.0:8470"]
