"""The thresholds of echo cancellation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EchoConfig:
    """The thresholds of echo cancellation. A step is one STFT hop of 16 ms."""

    # Delay estimation.
    max_lag_steps: int = 60
    feature_delta_steps: int = 2
    min_z_score: float = 8.0  # Unrelated voices reach 4 at their best lag.
    min_known_path_z_score: float = 4.0
    min_shared_steps: int = 15
    min_level_difference_db: float = 5.0
    min_log_power_difference: float = 0.7  # a natural logarithm: 3 dB
    absence_threshold_db: float = 20.0

    # The adaptive filter.
    tap_count: int = 10  # one for each step
    noncausal_tap_count: int = 2
    decay_steps: tuple[int, ...] = (2, 6, 18)  # in which reverberation falls to 1/e of its power
    max_gain_deviation_db: float = 10.0  # from the path's gain, for a step to be used in fitting
    min_fit_steps: int = 8
    min_linear_filter_gain_db: float = -30.0  # A quieter echo does not mask simultaneous speech.
    gain_tolerance: float = 0.25
    min_suppression_gain: float = 0.05
    speech_onset_db: float = 5.0  # mean excess over the predicted power that starts local speech
    speech_hold_db: float = 2.5  # and that sustains it
    hangover_steps: int = 6

    # Reporting.
    min_reported_attenuation_db: float = 6.0
    max_crosstalk_db: float = -40.0  # A stereo codec leaks this much. It is removed, not reported.
    min_echoed_ratio: float = 0.1  # of a sentence's steps


CONFIG = EchoConfig()
