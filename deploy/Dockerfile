# From the repository's root: docker build --file deploy/Dockerfile --tag fourview .
FROM python:3.11-slim-bookworm AS build
# For a GPU, pass --build-arg TORCH_INDEX=https://pypi.org/simple
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python -m venv /opt/fourview \
    && /opt/fourview/bin/pip install --no-cache-dir --index-url "$TORCH_INDEX" torch torchvision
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
