"""Gives a library's headers as files."""

# buildifier: disable=native-cc-info
def _own_headers_impl(ctx):
    headers = ctx.attr.library[CcInfo].compilation_context.headers.to_list()
    own = [h for h in headers if h.is_source and h.owner.workspace_root == ctx.label.workspace_root]
    return [DefaultInfo(files = depset(own))]

# buildifier: disable=native-cc-info
own_headers = rule(
    doc = "The headers of a library and of its dependencies in this repository.",
    implementation = _own_headers_impl,
    attrs = {"library": attr.label(providers = [CcInfo])},
)
