from earwitness.asr.options import validate_options
from earwitness.models.registry import get_capabilities


def test_language_names_and_tags_are_converted_to_codes():
    options = validate_options(
        get_capabilities("tiny"), {"language": "English, chinese,pt-BR,Haitian Creole,EN"}
    )
    assert options.languages == ("en", "zh", "pt", "ht")
