"""The files of a server that asks for a certificate and a token, and those of a client that it accepts."""

import trustme

TOKEN, NAME = "correct-horse-battery", "boxsieve.example"


def write_secrets(folder):
    """Saved as Notepad would save them. Returns the variables that give them to a server."""
    authority, stranger = trustme.CA(), trustme.CA()
    leaves = {
        "server_": authority.issue_cert(NAME, "127.0.0.1", "localhost"),
        "": authority.issue_cert("camera.example"),
        "other_": stranger.issue_cert("camera.example"),
    }
    blobs = {"ca": authority.cert_pem, "other_ca": stranger.cert_pem}
    for owner, leaf in leaves.items():
        blobs |= {f"{owner}cert": leaf.cert_chain_pems[0], f"{owner}key": leaf.private_key_pem}
    texts = {name: blob.bytes().decode() for name, blob in blobs.items()} | {"token": f"{TOKEN}\n"}
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    names = {"TLS_CERT": "server_cert", "TLS_KEY": "server_key", "TLS_CLIENT_CA": "ca", "TOKEN_FILE": "token"}
    return {f"BOXSIEVE_{key}": str(folder / name) for key, name in names.items()}
