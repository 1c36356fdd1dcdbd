from tta.cli.run import check_data

if __name__ == "__main__":
    check_data()
