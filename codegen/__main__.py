from codegen import generated

for path, text in generated().items():
    path.write_text(text)
    print(f"Wrote {path}.")
