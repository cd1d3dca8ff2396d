"""GStreamer's RTSP server on loopback, for Debian's Python: rtsp_server.py PORT PIPELINE. It asks for a password."""

import sys

import gi

gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
server, factory, auth = GstRtspServer.RTSPServer(), GstRtspServer.RTSPMediaFactory(), GstRtspServer.RTSPAuth()
token, permissions = GstRtspServer.RTSPToken(), GstRtspServer.RTSPPermissions()
token.set_string("media.factory.role", "viewer")
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("robot", "s3cret"), token)
for permission in ("access", "construct"):
    permissions.add_permission_for_role("viewer", f"media.factory.{permission}", True)
factory.set_permissions(permissions)
factory.set_launch(sys.argv[2])
server.set_auth(auth)
server.set_address("127.0.0.1")
server.set_service(sys.argv[1])
server.get_mount_points().add_factory("/row", factory)
server.attach(None)
GLib.MainLoop().run()
