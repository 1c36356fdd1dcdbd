from tta.cli import check_data

if __name__ == "__main__":
    check_data()
