"""What a reply shows of its bill outside its `usage`."""

import msgspec


class Charges(msgspec.Struct, frozen=True):
    regional: bool = False  # the endpoint is tied to a region
    web_searches: int = 0
    file_searches: int = 0
    unpriced_tool: bool = False  # a hosted tool ran whose price no reply gives, such as a container's time
    is_loop: bool = False  # the server ran tools, and so read the prompt several times
    # For each attempt that a model declined, in order: whether it is free if it wrote nothing.
    free_declines: tuple[bool, ...] = ()


NO_CHARGES = Charges()
