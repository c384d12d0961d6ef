from tests.exchange.conftest import expect_faults, new_agent, no_swallowed_faults, store  # noqa: F401
