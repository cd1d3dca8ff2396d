"""Frame-to-frame association: ByteTrack for boxes, optical flow for corners."""
