# From the repository's root: docker build --file deploy/Dockerfile --tag fourview .
FROM python:3.11-slim-bookworm AS build
# The default torch serves a GPU too. For a far smaller image, pass the address of PyTorch's CPU
# index as --build-arg TORCH_INDEX=URL.
ARG TORCH_INDEX
RUN python -m venv /opt/fourview \
    && /opt/fourview/bin/pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} \
        torch torchvision
COPY pyproject.toml README.md /source/
COPY node /source/node
COPY trainer /source/trainer
RUN /opt/fourview/bin/pip install --no-cache-dir "/source[postgres]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --home-dir /var/lib/fourview fourview \
    && install --directory --owner fourview --group fourview --mode 700 /var/lib/fourview
COPY --from=build /opt/fourview /opt/fourview
ENV PATH=/opt/fourview/bin:$PATH FOURVIEW_CONFIG=/etc/fourview/site.toml
USER fourview
WORKDIR /var/lib/fourview
VOLUME /var/lib/fourview
EXPOSE 11112 2575 8080
ENTRYPOINT ["fourview"]
CMD ["serve"]
