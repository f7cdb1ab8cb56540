from docs.make_reference import TARGET, reference


def test_the_reference_is_current():
    assert TARGET.read_text("utf-8") == reference(), "run: python docs/make_reference.py"


def test_it_names_attributes_and_keeps_comments():
    text = reference()
    assert "`(stablehlo.slice Value start_indices:Ints limit_indices:Ints strides:Ints) → Value`" in text
    assert "Dimension i of (Transpose x p) is dimension" in text
