"""The findings, sections and files of a repetition study, whose participants are people or the runs of a model."""
