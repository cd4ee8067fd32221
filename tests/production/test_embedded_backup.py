"""An embedded installation is backed up by copying its folder. test_faults.py dumps and restores PostgreSQL."""

import shutil


def test_a_copy_of_the_data_folder_is_a_whole_installation(product, tmp_path):
    product.token = product.run("token", "create", "ada").stdout.strip()
    shutil.copytree(product.home, tmp_path / "copy")
    shutil.rmtree(product.home)
    product.env["ZONEWISE_HOME"] = str(tmp_path / "copy")
    product.serve("--host", "127.0.0.1")
    assert "ada" in str(product.api("GET", "tokens/")["results"])
