"""Map language names, ISO 639 codes and BCP 47 tags to Whisper's language codes."""

import re

# Each row: Whisper's code, the ISO 639 codes that label tracks, aliases, and Whisper's name.
_TABLE = """
af afr afrikaans; am amh amharic; ar ara arabic; as asm assamese; az aze azerbaijani;
ba bak bashkir; be bel belarusian; bg bul bulgarian; bn ben bengali; bo bod tib tibetan;
br bre breton; bs bos bosnian; ca cat valencian catalan; cs ces cze czech; cy cym wel welsh;
da dan danish; de deu ger german; el ell gre greek; en eng english; es spa castilian spanish;
et est estonian; eu eus baq basque; fa fas per farsi persian; fi fin finnish; fo fao faroese;
fr fra fre french; gl glg galician; gu guj gujarati; ha hau hausa; haw hawaiian; he iw heb hebrew;
hi hin hindi; hr hrv croatian; ht hat haitian haitian_creole; hu hun hungarian;
hy hye arm armenian; id ind indonesian; is isl ice icelandic; it ita italian; ja jpn japanese;
jw jv jav javanese; ka kat geo georgian; kk kaz kazakh; km khm khmer; kn kan kannada;
ko kor korean; la lat latin; lb ltz letzeburgesch luxembourgish; ln lin lingala; lo lao;
lt lit lithuanian; lv lav latvian; mg mlg malagasy; mi mri mao maori; mk mkd mac macedonian;
ml mal malayalam; mn mon mongolian; mr mar marathi; ms msa may malay; mt mlt maltese;
my mya bur burmese myanmar; ne nep nepali; nl nld dut flemish dutch; nn nno nynorsk;
no nb nor nob norwegian; oc oci occitan; pa pan panjabi punjabi; pl pol polish;
ps pus pushto pashto; pt por portuguese; ro ron rum moldavian moldovan romanian; ru rus russian;
sa san sanskrit; sd snd sindhi; si sin sinhalese sinhala; sk slk slo slovak; sl slv slovenian;
sn sna shona; so som somali; sq sqi alb albanian; sr srp serbian; su sun sundanese;
sv swe swedish; sw swa swahili; ta tam tamil; te tel telugu; tg tgk tajik; th tha thai;
tk tuk turkmen; tl tgl fil filipino tagalog; tr tur turkish; tt tat tatar; uk ukr ukrainian;
ur urd urdu; uz uzb uzbek; vi vie vietnamese; yi yid yiddish; yo yor yoruba; yue cantonese;
zh zho chi cmn mandarin chinese
"""
_ROWS = [[name.replace("_", " ") for name in row.split()] for row in _TABLE.split(";")]
_CODES = {name: row[0] for row in _ROWS for name in row}
LANGUAGE_NAMES = {row[0]: row[-1] for row in _ROWS}
ISO_639_CODES = {"jw": "jv"}  # for the Whisper codes that differ


def get_language_code(name: str) -> str:
    """Return Whisper's code for "German", "ger" or "de-AT"; or an unknown `name` in lower case."""
    name = name.lower()
    return _CODES.get(re.split(r"[_-]", name)[0], name)


def is_traditional_chinese(name: str) -> bool:
    """Return whether a language tag, such as "zh-TW" or "zh_Hant", asks for Traditional characters.

    A script subtag takes precedence over a region subtag, so "zh-Hans-HK" does not.
    """
    subtags = set(re.split(r"[_-]", name.lower())[1:])
    return (
        get_language_code(name) == "zh"
        and "hans" not in subtags
        and not subtags.isdisjoint({"hant", "tw", "hk", "mo"})
    )
