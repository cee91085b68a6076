"""Directories of non-speech, and the supported public datasets."""

import pytest

from earwitness import FileError
from earwitness.evaluation.datasets import has_labels, read_datasets

from helpers.labeled_data import write_files


@pytest.fixture(autouse=True)
def create_audio_files(tmp_path):
    write_files(tmp_path, dict.fromkeys(["a.wav", "b.wav", "sub/c.wav"], ""))


def read_clips(path, held_out=True, limit=None):
    (dataset,) = read_datasets([path], held_out, limit)
    return [(clip.audio.name, clip.text, clip.language) for clip in dataset.clips]


def test_directory_without_manifest_is_non_speech(tmp_path):
    write_files(tmp_path, {"notes.txt": "", "._a.wav": "", ".cache/d.wav": ""})
    assert read_clips(tmp_path) == [(name, "", None) for name in ("a.wav", "b.wav", "c.wav")]
    assert len(read_clips(tmp_path, limit=2)) == 2
    write_files(tmp_path, {"sub/labels.csv": ""})
    with pytest.raises(FileError, match=r"read as all non-speech, but it contains .*labels\.csv"):
        read_clips(tmp_path)
    write_files(
        tmp_path, {"manifest.jsonl": '{"audio": "a.wav", "text": "hola", "language": "es"}'}
    )
    assert read_clips(tmp_path) == [("a.wav", "hola", "es")]


def test_esc50_holds_out_folds_4_and_5(tmp_path):
    rows = "".join(f"{fold}-1-A-0.wav,{fold},0,dog,True,1,A\n" for fold in range(1, 6))
    root = "ESC-50-master"
    write_files(
        tmp_path,
        {f"{root}/meta/esc50.csv": f"filename,fold,target,category,esc10,src_file,take\n{rows}"},
    )
    write_files(tmp_path, {f"{root}/audio/{fold}-1-A-0.wav": "" for fold in range(1, 6)})
    assert [name[0] for name, *_ in read_clips(tmp_path)] == ["4", "5"]
    assert [name[0] for name, *_ in read_clips(tmp_path / root, held_out=False)] == ["1", "2", "3"]
    (tmp_path / root / "audio" / "5-1-A-0.wav").unlink()
    with pytest.raises(FileError, match=r"esc50\.csv, line 6: no file"):
        read_clips(tmp_path)


def test_urbansound8k_excludes_classes_with_voices(tmp_path):
    table = "slice_file_name,fsID,start,end,salience,fold,classID,class\n"
    table += "x.wav,1,0,4,1,5,3,dog_bark\nz.wav,3,0,4,1,8,3,dog_bark\n"
    table += "y.wav,2,0,4,1,10,2,children_playing\n"
    write_files(
        tmp_path,
        {"metadata/UrbanSound8K.csv": table, "audio/fold5/x.wav": "", "audio/fold10/y.wav": ""},
    )
    write_files(tmp_path, {"audio/fold8/z.wav": ""})
    assert has_labels(tmp_path)
    assert read_clips(tmp_path, held_out=False) == [("x.wav", "", None)]
    assert read_clips(tmp_path) == [("z.wav", "", None)]
    assert read_datasets([tmp_path], held_out=True)[0].excluded_count == 1


def test_fsd50k_excludes_voices_and_music(tmp_path):
    table = 'fname,labels,mids\n1,"Bark,Dog",m\n2,"Laughter,Human_voice",m\n3,"Guitar,Music",m\n'
    write_files(tmp_path, {"FSD50K.ground_truth/eval.csv": table, "FSD50K.eval_audio/1.wav": ""})
    assert read_clips(tmp_path) == read_clips(tmp_path, held_out=False) == [("1.wav", "", None)]


def test_librispeech_clips_have_references_and_language(tmp_path):
    directory = "LibriSpeech/test-clean/61/70"
    write_files(
        tmp_path,
        {
            f"{directory}/61-70.trans.txt": "61-70-0000 HE BEGAN\n",
            f"{directory}/61-70-0000.flac": "",
        },
    )
    assert read_clips(tmp_path) == [("61-70-0000.flac", "HE BEGAN", "en")]
