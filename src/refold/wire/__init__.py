"""The providers' request, reply and stream formats. No I/O."""
