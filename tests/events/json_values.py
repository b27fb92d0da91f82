"""JSON values made of the words that the readers look for, in any arrangement."""

from hypothesis import strategies as st

from assay.events.parts import KIND_OF_TYPE

KEYS = (
    "role content parts type text message choices messages output input tool_calls function name arguments id"
    " call_id tool_call_id tool_name summary inline_data audio transcript value function_declarations"
    " parameters properties required function_call functionResponse reasoning json_schema"
)
WORDS = [*KIND_OF_TYPE, "user", "assistant", "tool", "human", "", "{", '[{"role":"user","content":"x"}]']

scalars = st.one_of(st.sampled_from(WORDS), st.none(), st.booleans(), st.integers(), st.floats())
json_values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)
